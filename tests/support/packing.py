"""Builds archives and workbooks for tests."""

import io
import tarfile
import zipfile

import openpyxl


def zipped(files, method=zipfile.ZIP_DEFLATED):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def tarred(files, mode="w"):
    """A file whose content is None is a link."""
    saved = io.BytesIO()
    with tarfile.open(fileobj=saved, mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content or b"")
            entry.type = tarfile.SYMTYPE if content is None else tarfile.REGTYPE
            archive.addfile(entry, io.BytesIO(content or b""))
    return saved.getvalue()


def workbook(*sheets, change=lambda sheet: None):
    """Each sheet is a list of rows."""
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        change(sheet)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()
