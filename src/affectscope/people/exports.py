"""The exports of experiment software, known by their own marks and made into plain tables."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from affectscope.data.formats import cell_text
from affectscope.data.names import column_key
from affectscope.data.numbers import holds_numbers, is_code, rough_numbers
from affectscope.data.origin import file_numbers, origin, renamed, where
from affectscope.data.record import note
from affectscope.errors import InputError

Marks = Iterator[tuple[str | None, np.ndarray]]
"""Rows that exclude their participant, after the column that serves no other end, if any."""
QUALTRICS_EXTRAS = r".*(_TEXT|_DO(_.*)?|(First|Last).Click|Page.Submit|Click.Count)"
_QUALTRICS_TRIALS = {
    "1": "Survey Preview",
    "2": "Survey Test",
    "8": "Spam",
    "9": "Survey Preview Spam",
    "12": "Imported Spam",
    "17": "Offline Survey Preview",
    "40": "EX Spam",
}
_QUALTRICS_REAL = ("0", "4", "16", "32", "48", "132", "256")
_PSYCHOPY_ANSWER = r".+\.(?i:response|rating|keys)"


@dataclass(frozen=True)
class Export:
    name: str
    marks: str
    """A column that only this program writes, without case, spaces or punctuation."""
    own: str
    """The columns that hold no answers, in any case. R turns their spaces into full stops."""
    tidy: Callable[[pd.DataFrame], pd.DataFrame] | None = None
    """For programs that write a row for every screen, whether or not it asks anything."""


def export_of(frame: pd.DataFrame) -> Export | None:
    written = list(map(column_key, origin(frame).written.values()))
    return next((e for e in EXPORTS if any(map(re.compile(e.marks).fullmatch, written))), None)


def _column(frame: pd.DataFrame, key: str) -> str | None:
    """Our name for one of the file's columns."""
    return next((c for c, name in origin(frame).written.items() if column_key(name) == key), None)


def asking_rows(frame: pd.DataFrame, asks: str) -> pd.DataFrame:
    """Without the screens of an export that ask about no concept."""
    if not logs_every_screen(frame) or not (n_others := (frame[asks] == "").sum()):
        return frame
    note(where(frame), f"rows that name no concept, left out: {n_others:,}")
    return frame[frame[asks] != ""]


def own_columns(frame: pd.DataFrame) -> set[str]:
    export, written = export_of(frame), origin(frame).written
    return {c for c in written if export and re.fullmatch(export.own, written[c], re.I)}


def logs_every_screen(frame: pd.DataFrame) -> bool:
    return bool((export := export_of(frame)) and export.tidy)


def as_plain(frame: pd.DataFrame, asks: str, answer: str) -> pd.DataFrame:
    """Where a column `asks` says what each row asks, a lone column of answers is named `answer`."""
    if not (export := export_of(frame)):
        return frame
    note(where(frame), f"read as an export of {export.name}")
    if not export.tidy:
        return frame
    frame = export.tidy(frame)
    if asks in frame and not holds_numbers(frame, asks):
        asked = frame[frame[asks] != ""]
        others = frame.columns.difference([*own_columns(frame), "participant"], sort=False)
        found = [column for column in others if holds_numbers(asked, column)]
        if len(found) == 1 and answer not in found and "distance" not in found:
            frame = renamed(frame.drop(columns=answer, errors="ignore"), {found[0]: answer})
    return frame


def _psychopy(frame: pd.DataFrame) -> pd.DataFrame:
    """`valence.response` is the attribute valence. New versions repeat it after the loop's name."""
    answers = [column for column in frame if re.fullmatch(_PSYCHOPY_ANSWER, column)]
    frame = frame.drop(columns=[c for c in answers if c.partition(".")[2] in answers])
    if getattr(origin(frame).settings, "attributes", None):
        return frame
    short = {column: column.rpartition(".")[0] for column in answers if column in frame}
    taken = [*frame.columns, *short.values()]
    return renamed(frame, {c: name for c, name in short.items() if taken.count(name) == 1})


def _jspsych(frame: pd.DataFrame) -> pd.DataFrame:
    index, kind = _column(frame, "trialindex"), _column(frame, "trialtype")
    if index and "participant" not in frame and len(origin(frame).files) == 1:
        # Each session counts its trials from the same start, unless the rows have been sorted.
        trials = rough_numbers(frame, index)
        sessions = (trials.diff() < 0).cumsum()
        if sessions.max() and trials.groupby(sessions).first().nunique() == 1:
            frame = frame.assign(participant=sessions.astype(str))
    if stimulus := _column(frame, "stimulus"):
        frame[stimulus] = frame[stimulus].str.replace(r"<[^>]*>", " ", regex=True).str.strip()
    for column in filter(None, (_column(frame, "response"), _column(frame, "responses"))):
        frame = _with_json_answers(frame, column)
        if kind:  # a kind of screen that never gets a number asks for no rating
            asks = rough_numbers(frame, column).notna().groupby(frame[kind]).transform("any")
            frame[column] = frame[column].where(asks, "")
    return frame


def _with_json_answers(frame: pd.DataFrame, column: str) -> pd.DataFrame:
    """The survey plugins put all of a screen's answers in one cell: a column for each."""
    packed = frame[column].str.fullmatch(r'(?s)\{\s*".*\}')
    try:
        records = [json.loads(cell) for cell in frame[column][packed]]
    except ValueError:
        return frame
    answers = pd.DataFrame(records, frame.index[packed], dtype=object)
    frame[column] = frame[column].mask(packed, "")
    for name, values in answers.items():
        cells = values.dropna().map(cell_text).reindex(frame.index, fill_value="").astype(str)
        frame[name] = frame[name].mask(cells != "", cells) if name in frame else cells
    return frame


def _gorilla(frame: pd.DataFrame) -> pd.DataFrame:
    """Only answers, and of a slider only where it ended."""
    for column in filter(None, (_column(frame, "zonetype"), _column(frame, "responsetype"))):
        kinds = frame[column].str.lower()
        ended = {kind.removesuffix("_endvalue") for kind in kinds.unique() if "_endvalue" in kind}
        if (answers := kinds.str.startswith("response") & ~kinds.isin(ended)).any():
            frame = frame[answers]
    return frame


def _opensesame(frame: pd.DataFrame) -> pd.DataFrame:
    """`response` repeats the latest of the items' own `response_NAME`."""
    items = [c for c in frame.columns.difference(own_columns(frame)) if c.startswith("response_")]
    copy = _column(frame, "response")
    return frame.drop(columns=copy) if items and copy else frame


EXPORTS = (
    Export("PsychoPy", "psychopyversion|.*thisrepn", rf"(?!{_PSYCHOPY_ANSWER}$).*", _psychopy),
    Export("Gorilla", "participantprivateid|zonetype", r"(?!response$).*", _gorilla),
    Export(
        "jsPsych",
        "trialindex|internalnodeid",
        r"rt|stimulus|trial.(type|index)|time.elapsed|internal_node_id|plugin_version|success"
        r"|timeout|failed_.*|slider_start|question_order|view_history|correct|run_id|condition",
        _jspsych,
    ),
    Export(
        "OpenSesame",
        "opensesame(version|codename)|subjectparity",
        r"(count|time|correct|response_time|total|live_row|font|sound|opensesame|experiment|form)"
        r"(_.*)?|acc(uracy)?|average_response_time|avg_rt|width|height|repeat_cycle|round_decimals"
        r"|subject_parity|datetime|logfile",
        _opensesame,
    ),
    Export(
        "Qualtrics",
        r"responseid|recordeddate|startdate|distributionchannel|duration\(?inseconds\)?",
        r"(start|end|recorded)date|ipaddress|progress|duration.+seconds.?|finished|responseset"
        r"|recipient.*|external.*reference|location(latitude|longitude|accuracy)|q_.*|sc\d+"
        rf"|{QUALTRICS_EXTRAS}",
    ),
    Export("SPSS", r"filter\$", r"filter_\$|primarylast|\$casenum"),
)


def qualtrics_trials(frame: pd.DataFrame) -> Marks:
    """Previews, tests and spam. Status may also be what people rated, so its numbers must fit."""
    for column in frame:
        if column_key(column) == "distributionchannel":
            yield None, is_code(frame[column], ["preview", "test"])
        elif column_key(column) == "status":
            yield None, is_code(frame[column], _QUALTRICS_TRIALS.values())
            codes = frame[column][frame[column].str.match("[0-9]")]
            known = len(codes) and is_code(codes, [*_QUALTRICS_TRIALS, *_QUALTRICS_REAL]).all()
            if known and _is_from_qualtrics(frame):
                yield column, is_code(frame[column], _QUALTRICS_TRIALS)


def holds_ticked_boxes(frame: pd.DataFrame, column: str) -> bool:
    """Qualtrics writes decimal points in every language, and joins ticked boxes by commas."""
    plain = ";" not in origin(frame).delimiters and origin(frame).settings.decimal != ","
    return plain and _is_from_qualtrics(frame) and frame[column].str.fullmatch(r"\d+(,\d+)+").any()


def _is_from_qualtrics(frame: pd.DataFrame) -> bool:
    return bool((export := export_of(frame)) and export.name == "Qualtrics")


def first_attempts(frame: pd.DataFrame) -> pd.DataFrame:
    """Of the browser tasks' results, each id's first finished attempt at each task."""
    who, question = ["participant", "task"], ["concept", "attribute", "concept_a", "concept_b"]
    if not {*who, *question, "slot", "milliseconds"} <= set(frame):
        return frame
    rows = frame[~frame["task"].str.startswith("unfinished_")].drop_duplicates()
    if rows.empty:
        raise InputError(f"{where(frame)}: nobody has finished a task yet.")
    started = frame.assign(task=frame["task"].str.removeprefix("unfinished_"))
    if n_unfinished := started.groupby(who).ngroups - rows.groupby(who).ngroups:
        note(where(frame), f"tasks that were begun but never finished, left out: {n_unfinished}")
    # Without times, result 9 came before result 10, and `a.csv` before `a (1).csv`.
    files = [str(file.with_suffix("")) for file in origin(frame).files]
    files = [re.sub(r"\d+", lambda number: number[0].zfill(20), file) for file in files]
    rows = rows.assign(file=np.array(files)[file_numbers(rows)])
    rows[question] = np.sort(rows[question].to_numpy(), axis=1)
    sitting = [*who, "slot", "attempt" if "attempt" in rows else "file"]
    rows = rows.sort_values([key for key in ("finished_at", "file") if key in rows], kind="stable")
    rows["repeat"] = rows.groupby([*sitting, *question]).cumcount()
    rows["number"] = rows.groupby([*sitting, "repeat"], sort=False).ngroup()
    is_first = rows["number"] == rows.groupby(who)["number"].transform("first")
    if n_later := rows["number"][~is_first].nunique():
        note(where(frame), f"later attempts at a task by the same id, left out: {n_later}")
    return frame[frame.index.isin(rows.index[is_first])]
