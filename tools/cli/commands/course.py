"""`tinygrad-nu course`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ...course.notebooks import LESSONS, notebook
from ...messages import command_line


def command(folder: Annotated[Path, Argument(help="Where the notebooks go. It is made if need be.")]) -> None:
    """Write the course's lessons as notebooks for Jupyter or Colab, with their exercises.

    A file that exists is never replaced. To start a lesson afresh, rename or delete it, and run this again.
    """
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. Name a folder, or a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    for lesson in LESSONS:
        path, text = folder / f"{lesson.stem}.ipynb", notebook(lesson)
        try:
            file = path.open("x", encoding="utf-8")
        except FileExistsError:
            print(f"kept   {path}, which exists already")
            continue
        try:
            with file:
                file.write(text)
        except BaseException:
            path.unlink()  # or the next run would keep half a notebook
            raise
        print(f"wrote  {path}")
    print(f"\nOpen them with `{command_line('jupyter', 'lab', folder)}`, or upload one to Colab.")
