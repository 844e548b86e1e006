"""Small tables for the readers' tests."""

import csv
import io

import openpyxl


def as_text(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write(path, content):
    """Write text as it is, or rows in the format of the path's ending."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx":
        return write_workbook(path, {"Sheet1": content})
    if not isinstance(content, str):
        content = as_text(content, "\t" if path.suffix == ".tsv" else ",")
    path.write_bytes(content.encode())
    return path


def write_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def by_key(frame):
    """A long table as {its other columns: its last column}, without missing values."""
    return {tuple(row[:-1]): row[-1] for row in frame.dropna().itertuples(index=False)}
