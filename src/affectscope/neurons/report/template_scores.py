"""The only section of a run with `task.dev_only`: the dev AUC, by which to choose a template."""

from affectscope.neurons.results import NeuronResults as R
from affectscope.page.blocks import Block, Part, Section, Table
from affectscope.page.wording import fine


def build_template_part(run: R) -> Part | None:
    if not run.has(R.template_scores):
        return None
    finding = (
        f"The mean AUC on the dev texts is {fine(run.template_scores['dev_auc'].mean())}, where .5 "
        "is guessing. No test text was scored and nothing was tested. Once the template and the "
        "model are settled, run the study without task.dev_only."
    )
    blocks: list[Block] = [
        f"The template was “{run.settings.task.template}”.",
        Table.of(run, R.template_scores, "The model's scores on the dev texts", ""),
    ]
    return Part(Section("accuracy", "Choosing a template", blocks), finding)
