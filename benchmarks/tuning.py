"""Training examples a second against PEFT, at the paper's settings: 100 vectors, batches of 16,
dropout, fp32. PEFT is given the same savings that a careful user would make: padding to the batch,
and the vocabulary head at the answer position only.
"""

import json

import numpy as np
import torch
from bench import Stock, arguments, paper_recipe, random_prompts, rate
from peft import PromptTuningConfig, get_peft_model

from affectscope.lm.batches import across_cores
from affectscope.lm.engine import Engine
from affectscope.lm.gradients import prompt_gradients
from affectscope.lm.loading import load_network
from affectscope.neurons.prompts.learners import SeparatePrompts
from affectscope.neurons.prompts.recipe import Group, Recipe


def peft_steps(recipe: Recipe, draws: np.ndarray, present: np.ndarray, device: str):
    stock = Stock(recipe, device)
    config = PromptTuningConfig(task_type="FEATURE_EXTRACTION", num_virtual_tokens=recipe.length)
    model = get_peft_model(stock.model.roberta, config).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, recipe.tuning.learning_rate)
    answers = torch.tensor(present[0], device=device).long()

    def work() -> None:
        for (chosen,) in draws:
            tokens = stock.tokens([recipe.corpus.tokens[text] for text in chosen])
            tokens = torch.nn.functional.pad(tokens, (1, 0), value=recipe.layout.mask[0])
            states = model(input_ids=tokens, attention_mask=(tokens != stock.pad).long())[0]
            logits = stock.answer(states[:, recipe.length :])
            torch.nn.functional.cross_entropy(logits, answers).backward()
            optimiser.step()
            optimiser.zero_grad()

    return work


def our_steps(engine: Engine, recipe: Recipe, draws: np.ndarray, present: np.ndarray):
    start = torch.tensor(random_prompts(recipe, draws.shape[1])[0], device=engine.network.device)
    learner, texts = SeparatePrompts(start, recipe.tuning, 10**6), recipe.corpus.tokens

    def work() -> None:
        for chosen in draws:
            gradients = prompt_gradients(
                engine, learner.vectors(), texts, chosen, present, dropout=recipe.tuning.dropout
            )
            learner.step(gradients)

    return work


def main() -> None:
    options = arguments(__doc__)
    recipe = paper_recipe(options.model, {"tuning.batch": 16, "tuning.dropout": 0.1})
    group = Group([recipe.corpus.concepts.index("optimism")], [1])
    draws = recipe.draws(group)[: max(1, round(3 * options.scale))]
    present = recipe.corpus.present[draws[0], group.concepts[0]]
    rates = {"peft": rate(draws.size, peft_steps(recipe, draws, present, options.device))}
    network = load_network(recipe.source, options.device)
    with across_cores(torch.get_num_threads(), network.device) as each:
        engine = Engine(network, recipe.layout, each)
        rates["ours"] = rate(draws.size, our_steps(engine, recipe, draws, present))
    examples = sum(recipe.steps(Group([c], [1])) for c in range(len(recipe.corpus.concepts))) * 16
    hours = examples / rates["peft"] / 3600
    print(f"One seed of all 27 prompts is {examples:,} examples: {hours:.1f} hours at PEFT's rate.")
    print(json.dumps({name: round(value, 2) for name, value in rates.items()}))


if __name__ == "__main__":
    main()
