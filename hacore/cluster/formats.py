"""Finds the nodes that hold back an upgrade of the stored format, and local files that are too new to read."""

from contextlib import suppress

from hacore.cluster.state import State
from hacore.config.vocabulary import FORMAT_NEEDED
from hacore.host.seams import Host
from hacore.local.journal_files import ENTRIES_FOLDER, journal_folder
from hacore.records import keys
from hacore.records.codec import format_of, why_too_new

OPENING = 64  # This many bytes from the start of a file are enough to find its format.


def formats_read(state: State) -> dict[str, int]:
    """Returns, for each node, the newest format that both its daemons can read.

    A node without a readable enrolment is taken to read only the store's current format.
    """
    unread = [key.removeprefix(keys.ENROLMENTS) for key in state.damaged if key.startswith(keys.ENROLMENTS)]
    formats = dict.fromkeys([*unread, *state.manager_state.awaited], state.format.number)
    for name, enrolment in state.enrolments.items():
        candidate = state.candidates.get(name)
        formats[name] = min(enrolment.format, candidate.format) if candidate else enrolment.format
    return dict(sorted(formats.items()))


def cannot_read(state: State, number: int) -> list[str]:
    """Returns the enrolled nodes on which either daemon is too old for this format."""
    return [name for name, each in formats_read(state).items() if each < number and name in state.enrolments]


def behind(state: State, vocabulary: int) -> list[str]:
    """Returns the enrolled nodes on which either daemon is too old for this vocabulary.

    A manager reports no vocabulary, so its format has to tell.
    """
    old = {name for name, each in state.enrolments.items() if each.vocabulary < vocabulary}
    return sorted(old.union(cannot_read(state, FORMAT_NEEDED[vocabulary])))


def held_back_by(state: State) -> list[str]:
    """Returns the nodes that cannot read the next format. The list is empty until some node can."""
    formats, number = formats_read(state), state.format.number
    if all(each.format <= number for each in state.enrolments.values()):
        return []
    return [name for name, each in formats.items() if each <= number]


def too_new_file(host: Host) -> str:
    """Returns an error message if one of this host's files is too new to read, or else an empty string. It blocks."""
    journal = journal_folder(host.config.run_dir)
    for folder in (host.config.state_dir, journal, f"{journal}/{ENTRIES_FOLDER}"):
        with suppress(OSError):
            for path in (f"{folder}/{name}" for name in host.files.names(folder) if name.endswith(".json")):
                if why := why_too_new(format_of(host.files.read(path, OPENING) or b"")):
                    return f"{path} is too new: {why}. Install the newer hacrm again"
    return ""
