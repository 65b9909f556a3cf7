"""A unified diff whose time grows with the text. difflib's own grows with its square."""

import difflib
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence

# Up to this many pairs of lines, a stretch is left to difflib.
_SMALL = 2500


def unified_diff(old: Sequence[str], new: Sequence[str], old_name: str, new_name: str) -> Iterator[str]:
    matcher = _Matcher(None, (), ())
    matcher.old, matcher.new = old, new
    for number, group in enumerate(matcher.get_grouped_opcodes()):
        if number == 0:
            yield from (f"--- {old_name}\n", f"+++ {new_name}\n")
        yield f"@@ -{_range(group[0][1], group[-1][2])} +{_range(group[0][3], group[-1][4])} @@\n"
        for tag, old_from, old_to, new_from, new_to in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_from:old_to])
            yield from ("+" + line for line in (() if tag == "equal" else new[new_from:new_to]))


class _Matcher(difflib.SequenceMatcher[str]):
    old: Sequence[str]
    new: Sequence[str]

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[difflib.Match] = []
        i = j = 0
        for next_i, next_j in (*_anchors(self.old, self.new), (len(self.old), len(self.new))):
            found = [(i + a, j + b, size) for a, b, size in _between(self.old[i:next_i], self.new[j:next_j])]
            for a, b, size in (*found, (next_i, next_j, int(next_i < len(self.old)))):
                if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (a, b):
                    blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + size)
                elif size:
                    blocks.append(difflib.Match(a, b, size))
            i, j = next_i + 1, next_j + 1
        return [*blocks, difflib.Match(len(self.old), len(self.new), 0)]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of the lines that each side has once."""
    in_old, in_new, place = Counter(old), Counter(new), {line: j for j, line in enumerate(new)}
    pairs = [(i, place[line]) for i, line in enumerate(old) if in_old[line] == in_new[line] == 1]
    ends: list[tuple[int, int]] = []
    before = {}
    for pair in pairs:
        length = bisect(ends, pair[1], key=lambda end: end[1])
        before[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run = ends[-1:]
    while run and (earlier := before[run[-1]]):
        run.append(earlier)
    return run[::-1]


def _between(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    if not (old and new):
        return []
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    old_rest, new_rest = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old_rest) * len(new_rest) <= _SMALL:
        middle = [*map(tuple, difflib.SequenceMatcher(None, old_rest, new_rest).get_matching_blocks())]
    else:
        middle = [(n, n, 1) for n, (one, other) in enumerate(zip(old_rest, new_rest, strict=False)) if one == other]
    return [
        (0, 0, head),
        *((head + a, head + b, size) for a, b, size in middle),
        (len(old) - tail, len(new) - tail, tail),
    ]


def _range(start: int, stop: int) -> str:
    return str(stop) if stop - start == 1 else f"{start + (stop > start)},{stop - start}"
