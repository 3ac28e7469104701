"""Markdown tables, printed a row at a time."""

from collections.abc import Iterable


def table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"### {title}\n\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
