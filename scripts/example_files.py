"""Write the made-up help desk's files that the manual's examples use.

    python scripts/example_files.py FOLDER

tickets.csv       600 tickets, whose agents forgot some tags and added some false ones
truth.csv         the true tags of 100 of them, drawn at random
descriptions.csv  what each tag means
new.csv           300 later tickets without tags
later.csv         the same 300 with their true tags
"""

import argparse
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

SUBJECTS = {
    "billing": ["I was charged twice", "the invoice is wrong", "my card was refused"],
    "delivery": ["my parcel is late", "the courier never came", "tracking shows nothing"],
    "login": ["I cannot log in", "my password fails", "the code never arrives"],
    "outage": ["the app is down", "every page times out", "nothing loads"],
    "refund": ["I want my money back", "please reimburse me", "cancel it and repay me"],
}
DESCRIPTIONS = {
    "billing": "Charges, cards and invoices",
    "delivery": "Parcels, couriers and tracking",
    "login": "Passwords, codes and logging in",
    "outage": "The app or the site is down",
    "refund": "Asking for money back",
}
OPENINGS = [
    "Hello,",
    "Good morning,",
    "Dear team,",
    "Sorry to bother you, but",
    "Once again",
    "Help:",
]
TIMES = ["since Monday", "today", "for a week", "on my phone", "at work", "after the update"]
# These mention a subject without being about it, so that single words do not settle the tags.
ASIDES = ["my parcel came", "the invoice is fine", "I can log in", "the app is lovely", "thanks"]
VAGUE = "something is wrong"

TRUE_SHARE = 0.25  # of the tickets, for each subject
VAGUE_SHARE = 0.08  # of the subjects, which the text does not give away
FORGOTTEN = 0.25  # of the true tags
ADDED = 0.03  # of the false tags
OLD, NEW, CHECKED = 600, 300, 100  # tickets


def ticket_text(subjects: list[str], rng: np.random.Generator) -> str:
    """Make up what a customer writes about some subjects."""
    said = [VAGUE if rng.random() < VAGUE_SHARE else rng.choice(SUBJECTS[s]) for s in subjects]
    parts = [f"{part} {rng.choice(TIMES)}" for part in said] + [rng.choice(ASIDES)]
    order = rng.integers(10_000, 100_000)
    return f"{rng.choice(OPENINGS)} {', and '.join(rng.permutation(parts))}. Order {order}."


def make_tickets() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return all the tickets twice: as their agents tagged them, and with their true tags."""
    rng = np.random.default_rng(0)
    names = np.array(list(SUBJECTS))
    shape = (OLD + NEW, len(names))
    true = rng.random(shape) < TRUE_SHARE
    tagged = np.where(true, rng.random(shape) > FORGOTTEN, rng.random(shape) < ADDED)

    tickets = pd.DataFrame(
        {
            "id": [f"T{number:04}" for number in range(1, len(true) + 1)],
            "opened": pd.date_range("2025-01-01", "2025-09-30", len(true)).strftime("%Y-%m-%d"),
            "text": [ticket_text(names[row].tolist(), rng) for row in true],
            "tags": [";".join(names[row]) for row in tagged],
        }
    )
    corrected = tickets.assign(tags=[";".join(names[row]) for row in true])
    return tickets, corrected


def write_files(folder: Path) -> None:
    """Write the five files into a folder."""
    tickets, corrected = make_tickets()
    checked = corrected[:OLD].sample(CHECKED, random_state=0).sort_index()
    files = {
        "tickets.csv": tickets[:OLD],
        "truth.csv": checked[["id", "tags"]],
        "descriptions.csv": pd.DataFrame(DESCRIPTIONS.items(), columns=["tag", "description"]),
        "new.csv": tickets[OLD:].drop(columns="tags"),
        "later.csv": corrected[OLD:],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in files.items():
        table.to_csv(folder / name, index=False)


def answer_sheet(path: str) -> None:
    """Answer a review sheet or a list of suspects truthfully, as a careful reader would."""
    _, corrected = make_tickets()
    true_tags = corrected.set_index("id")["tags"]
    workbook = openpyxl.load_workbook(path)
    header, *lines = workbook.worksheets[0].iter_rows()
    names = [str(cell.value).partition(" (")[0] for cell in header]
    for cells in lines:
        line = dict(zip(names, cells, strict=True))
        tags = true_tags[line["id"].value]
        if "true_tags" in line:
            line["true_tags"].value = tags or "none"
        else:
            line["tag_is_true"].value = "yes" if line["tag"].value in tags.split(";") else "no"
    workbook.save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    write_files(parser.parse_args().folder)
