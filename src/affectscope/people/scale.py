"""Answers that lie off the scale: slips of the finger and undeclared codes such as -99."""

import re

import numpy as np
import pandas as pd

from affectscope.data.origin import origin, refuse

_CODE = re.compile(r"-[1789]|-?(9+[6-9]|88+|77+|66+)")
_REMEDY = 'Correct it or, only if it means "no answer", list it under missing in the study file'


def check_scale(frame: pd.DataFrame, column: str, values: pd.Series) -> None:
    """Refuse answers outside the table's `scale` or, without one, those that do not belong."""
    if scale := origin(frame).settings.scale:
        fault = f"is outside the scale {scale[0]:g} to {scale[1]:g}. {_REMEDY}"
        return refuse(frame, (values < scale[0]) | (values > scale[1]), fault, column)
    questions = (
        frame["attribute"].to_numpy()
        if column == "value" and "attribute" in frame
        else np.zeros(len(frame))
    )
    for question, own in values.groupby(questions, sort=False):
        if strays := _strays(own.dropna().to_numpy()):
            rest = own[~own.isin(strays)]
            fault = (
                f"lies far outside the other answers ({rest.min():g} to {rest.max():g}). "
                f"{_REMEDY}. If it is right, set scale = [lowest, highest]"
            )
            refuse(frame, values.isin(strays) & (questions == question), fault, column)


def _strays(values: np.ndarray) -> list[float]:
    distinct = np.unique(values)
    ends = {*distinct[:3].tolist(), *distinct[-3:].tolist()}
    codes = [value for value in ends if _CODE.fullmatch(f"{value:g}")]
    rest = distinct[~np.isin(distinct, codes)]
    return [code for code in codes if len(rest) > 1 and _is_far(code, rest)] or _slips(values)


def _is_far(code: float, rest: np.ndarray) -> bool:
    low, high = rest[0], rest[-1]
    if code == -1:
        return bool(low >= 1 and high >= 5 and (rest == rest.round()).all())
    if code <= -9 and low >= 0:
        return True
    return bool(abs(code) > (4 if code > 0 else 2.5) * max(-low, high))


def _slips(values: np.ndarray) -> list[float]:
    """A rare 55 among whole numbers that otherwise stay within 11 of zero."""
    far = np.abs(values) > 11
    if len(values) < 10 or far.sum() > 1 + len(values) // 100 or (values != values.round()).any():
        return []
    return values[far].tolist() if np.abs(values[far]).min(initial=np.inf) > 20 else []
