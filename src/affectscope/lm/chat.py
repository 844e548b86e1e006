"""A user's message and the start of the reply, in a model's own chat format."""

from datetime import datetime
from functools import partial
from typing import Any

CHAT_DATE = datetime(2024, 7, 26)
"""Some chat templates print today's date, which would change the results from day to day."""
DATE_DIRECTIVES = [f"%{letter}" for letter in "aAbBdHIjmMpSyY"]


def _build_date_macro() -> str:
    """Return Jinja that redefines `strftime_now`. transformers passes no functions to templates."""
    filters = (f"replace('{code}', '{CHAT_DATE.strftime(code)}')" for code in DATE_DIRECTIVES)
    body = "{{ format | replace('%-', '%') | " + " | ".join(filters) + " }}"
    return "{% macro strftime_now(format) %}" + body + "{% endmacro %}"


def render_chat(tokenizer: Any, message: str, reply: str) -> str:
    """Return the chat up to the end of `reply`, which lies outside any reasoning block."""
    render = partial(
        tokenizer.apply_chat_template,
        chat_template=_build_date_macro() + tokenizer.get_chat_template(),
        tokenize=False,
        date_string=CHAT_DATE.strftime("%d %b %Y"),
    )
    turns = [{"role": "user", "content": message}]
    prompt = render(turns, add_generation_prompt=True, enable_thinking=False)
    # A template with this switch may write its empty reasoning block in the generation prompt only.
    if prompt != render(turns, add_generation_prompt=True, enable_thinking=True):
        return prompt + reply
    turns.append({"role": "assistant", "content": reply})
    return render(turns, continue_final_message=True, enable_thinking=False)
