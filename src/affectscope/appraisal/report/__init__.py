"""The report of an appraisal study."""

from affectscope.appraisal.report import brain, methods, prediction
from affectscope.appraisal.results import AppraisalResults as R
from affectscope.page.blocks import Section

TOPICS = (prediction.emotions, prediction.appraisals, brain.brain, prediction.against_paper)


def sections(run: R) -> list[Section]:
    """The summary, then a section for each topic that the run has tables for."""
    parts = [part for topic in TOPICS if (part := topic(run))]
    summary = Section("summary", "Summary", [block for part in parts for block in part.summary()])
    return [summary, *(part.section for part in parts), methods.methods(run)]
