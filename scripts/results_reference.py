"""Prints docs/result-tables.md, from each study's declaration of its tables."""

from affectscope.config.kinds import KINDS

INTRODUCTION = """# Result tables

Made by `python scripts/results_reference.py > docs/result-tables.md`.

Each table is `results/NAME.csv` in the [run folder](run-folder.md), and `run.results().NAME` or
`run.results()["NAME"]` in Python. A run has only the tables and columns that its data allow."""


def reference() -> str:
    lines = [INTRODUCTION]
    for kind in KINDS.values():
        common = kind.results.COLUMNS
        lines += ["", f"## {kind.title}", "", "| Table | Holds | Columns |", "|---|---|---|"]
        for name in kind.results.declared().values():
            columns = (
                f"`{one}`"
                + f" ({column.meaning})" * bool(column.meaning and column != common.get(one))
                for one, column in name.columns.items()
            )
            lines.append(f"| `{name}` | {name.meaning} | {', '.join(columns)} |")
        lines += ["", "| Common column | Meaning |", "|---|---|"]
        lines += [f"| `{one}` | {c.meaning} |" for one, c in common.items() if c.meaning]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
