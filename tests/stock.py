"""The plain twin of the engine: stock transformers, one text at a time, with hooks."""

from contextlib import ExitStack

import torch

from affectscope.lm.loading import load_stock_model

DOWN = ("output.dense", "ffn.lin2", "mlp.c_proj", "mlp.down_proj", "dense_4h_to_h", "mlp.Wo")
UP = ("intermediate.dense", "ffn.lin1", "mlp.c_fc", "mlp.gate_proj", "dense_h_to_4h")
ROUNDING = {"EleutherAI/pythia-160m": 2e-3, "answerdotai/ModernBERT-base": 3e-4}
"""Transformers in fp32 is itself 1e-3 from fp64: in Pythia's gradients, ModernBERT's neurons."""
FUSED_UP = ("gate_up_proj", "mlp.Wi")
"""The first half of their output is what the activation takes."""


def plain_model(source):
    model = load_stock_model(source).requires_grad_(False)
    model.set_attn_implementation("eager")  # which alone caps Gemma 2's scores
    return model


def modules(model, endings):
    named = model.named_modules()
    return [part for name, part in named if name.endswith(endings) and "attention" not in name]


def readout_mask(config, text, length):
    """An encoder's text does not see the prompt, in the form in which each family takes that."""
    sees = torch.ones(length, length, dtype=torch.bool)
    sees[:text, text:] = False
    if config.model_type == "deberta-v2":
        return sees[None].long()

    def additive(sees):
        return torch.where(sees, 0.0, torch.finfo(torch.float32).min)[None, None]

    if config.model_type != "modernbert":
        return additive(sees)
    near = (torch.arange(length)[:, None] - torch.arange(length)).abs() <= config.sliding_window
    return {"full_attention": additive(sees), "sliding_attention": additive(sees & near)}


def stock_answer(model, tokenizer, settings, prompt, text, lesion=None):
    """Two logits, and each neuron at the answer position before and after its activation.

    `text` is a list of tokens, or None for the recording input. `lesion` is (gains, constants),
    each [layers, width].
    """
    causal = model.can_generate()
    embed = model.get_input_embeddings()
    embeddings = getattr(model.base_model, "embeddings", None)

    def words(*tokens):
        return embed(torch.tensor(tokens, dtype=torch.long))

    if settings.positions == "zero" and hasattr(embeddings, "token_type_embeddings"):
        prompt = prompt - embeddings.token_type_embeddings.weight[0]
    body, visible, answer = [] if text is None else list(text), None, -1
    if causal and settings.layout == "joint":
        colon = tokenizer.encode(":", add_special_tokens=False)[-1]
        x = torch.cat([words(tokenizer.bos_token_id), prompt, words(*body, colon)])
    elif causal:
        x = torch.cat([words(tokenizer.bos_token_id, *body), prompt])
    elif settings.layout == "joint":
        rest = [] if text is None else [*body, tokenizer.sep_token_id]
        x = torch.cat(
            [words(tokenizer.mask_token_id), prompt, words(tokenizer.cls_token_id, *rest)]
        )
        answer = 0
    else:
        alone = words(tokenizer.cls_token_id, *body, tokenizer.sep_token_id)
        x = torch.cat([alone, prompt, words(tokenizer.mask_token_id)])
        visible = readout_mask(model.config, len(alone), len(x))
    positions = torch.arange(len(x))[None] if settings.positions == "zero" else None

    before, after = [], []
    width = modules(model, DOWN)[0].weight.numel() // model.config.hidden_size

    def at_down(layer):
        def hook(module, inputs):
            (neurons,) = inputs
            after.append(neurons[0, answer].detach())
            return neurons if lesion is None else neurons * lesion[0][layer] + lesion[1][layer]

        return hook

    with ExitStack() as hooks:
        for layer, down in enumerate(modules(model, DOWN)):
            hooks.enter_context(down.register_forward_pre_hook(at_down(layer)))
        for up in modules(model, UP + FUSED_UP):
            hook = up.register_forward_hook(
                lambda m, i, out: before.append(out[0, answer, :width].detach())
            )
            hooks.enter_context(hook)
        given = {"attention_mask": visible} | (
            {} if positions is None else {"position_ids": positions}
        )
        if visible is not None and model.config.model_type == "deberta-v2":
            # Its embeddings take no such mask, so it goes to the layers alone.
            swap = model.deberta.encoder.register_forward_pre_hook(lambda _, a: (a[0], visible))
            hooks.enter_context(swap)
            del given["attention_mask"]
        logits = model(inputs_embeds=x[None], **given).logits
    answers = [tokenizer.encode(word, add_special_tokens=False)[0] for word in settings.answers]
    return logits[0, answer, answers], torch.cat(before), torch.cat(after)


def stock_held_margin(model, tokenizer, settings, prompt, text, lesion):
    """The margin when `lesion` acts at the answer position, and all others keep their states."""
    answer = 0 if settings.layout == "joint" and not model.can_generate() else -1
    intact = {}

    def freeze(block, inputs, output):
        x = output[0] if isinstance(output, tuple) else output
        own = x[0, answer].clone()
        x[0] = intact.setdefault(block, x[0].clone())
        x[0, answer] = own

    with ExitStack() as hooks, torch.no_grad():
        for block in blocks(model):
            hooks.enter_context(block.register_forward_hook(freeze))
        stock_answer(model, tokenizer, settings, prompt, text)
        return stock_answer(model, tokenizer, settings, prompt, text, lesion)[0].diff().item()


def blocks(model):
    n_layers = model.config.num_hidden_layers
    return next(
        m for m in model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == n_layers
    )


def stock_pass(model, tokens, answer, change_state=None, change_neurons=None, frozen=None):
    """Logits [tokens, vocabulary], and each layer's output and neurons [layers, tokens, size].

    The changes take a layer's number and its values at `answer`. `frozen` has the layers' outputs
    at which all other positions are held.
    """
    states, neurons = [], []

    def after(module, inputs, output):
        x = output[0] if isinstance(output, tuple) else output
        own = x[0, answer].clone()
        if frozen is not None:
            x[0] = frozen[len(states)]
        x[0, answer] = change_state(len(states), own) if change_state else own
        states.append(x[0].clone())

    def at_down(module, inputs):
        if change_neurons:
            inputs[0][0, answer] = change_neurons(len(neurons), inputs[0][0, answer])
        neurons.append(inputs[0][0].clone())

    with ExitStack() as hooks, torch.no_grad():
        for block in blocks(model):
            hooks.enter_context(block.register_forward_hook(after))
        for down in modules(model, DOWN):
            hooks.enter_context(down.register_forward_pre_hook(at_down))
        logits = model(torch.tensor([list(tokens)])).logits[0]
    return logits, torch.stack(states), torch.stack(neurons) if neurons else None


def stock_names(model, question, spellings, *changes):
    """Each name's score, less their mean: a pass for each name, with hooks."""
    tokens, answer, scores = list(question.tokens), question.answer, []
    for name in spellings:
        if model.can_generate():
            logits = stock_pass(model, [*tokens, *name[:-1]], answer, *changes)[0].log_softmax(-1)
            scores.append(sum(logits[answer + i, token] for i, token in enumerate(name)))
        else:
            frozen = stock_pass(model, tokens, answer)[1]
            logits = stock_pass(model, tokens, answer, *changes, frozen=frozen)[0]
            scores.append(logits[answer, list(name)].mean())
    scores = torch.stack(scores).numpy()
    return scores - scores.mean()
