"""Completion for bash, which breaks words at @, : and =, and so takes the name `db@node1` for three."""

from click.shell_completion import BashComplete, CompletionItem


class WholeWords(BashComplete):
    """Puts the words together again, and answers with only the piece that bash will replace."""

    _kept = 0  # bash leaves this many letters of the word as they are.

    def get_completion_args(self) -> tuple[list[str], str]:
        pieces, last = super().get_completion_args()
        words: list[str] = []
        for before, piece in zip(["", *pieces], [*pieces, last], strict=True):
            if words and piece and (_is_break(piece) or _is_break(before)):
                words[-1] += piece
            else:
                words.append(piece)
        *arguments, incomplete = words
        if incomplete != last:
            name = incomplete.rpartition("=")[2]
            # It replaces an @ along with what follows, but not a colon. bash-completion may have @ break no word.
            self._kept = max(name.rfind(":") + 1, name.rfind("@") if "@" in (last, pieces[-1]) else 0)
        return arguments, incomplete

    def format_completion(self, item: CompletionItem) -> str:
        return super().format_completion(CompletionItem(item.value[self._kept :], item.type))


def _is_break(piece: str) -> bool:
    return bool(piece) and not piece.strip("@:=")
