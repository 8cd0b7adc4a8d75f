"""Find photos by the names that other tools gave them: any folder, letter case or suffix."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from imgphyto.io.photo_files import PhotoSource


def match_names(written: Iterable[str], photos: Mapping[str, PhotoSource]) -> dict[str, list[str]]:
    """The photos that fit each written name best. More than one means that it is ambiguous."""
    paths = {name: _full_path(name, source) for name, source in photos.items()}
    by_stem = defaultdict(list)
    for name, path in paths.items():
        by_stem[path.stem].append(name)

    matches, claims = {}, defaultdict(list)
    for text in dict.fromkeys(written):
        path = _path(text)
        likeness = {
            name: (name == text, _shared_folders(paths[name], path), paths[name].name == path.name)
            for name in by_stem.get(path.name) or by_stem.get(path.stem, [])
        }
        best = max(likeness.values(), default=(False, 0, False))
        matches[text] = [name for name in likeness if likeness[name] == best]
        if len(matches[text]) == 1 and len(path.parts) > 1:
            claims[matches[text][0]].append((best[1], path.parent, text))

    # Cameras reuse names, so week1/IMG_1 and week2/IMG_1 must not both claim one photo.
    for rivals in claims.values():
        most = max(shared for shared, _, _ in rivals)
        undecided = most == 0 and len({folder for _, folder, _ in rivals}) > 1
        matches |= {text: [] for shared, _, text in rivals if undecided or (most and not shared)}
    return matches


def _shared_folders(first: PurePosixPath, second: PurePosixPath) -> int:
    pairs = list(zip(first.parts[-2::-1], second.parts[-2::-1], strict=False))
    return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _full_path(name: str, source: PhotoSource) -> PurePosixPath:
    """A photo that goes by its file's name is also known by the folders above it."""
    is_own_name = isinstance(source, Path) and source.name == PurePosixPath(name).name
    return _path(str(source) if is_own_name else name)


def _path(name: str) -> PurePosixPath:
    # macOS stores a letter and its accent apart, and a keyboard types them as one.
    return PurePosixPath(unicodedata.normalize("NFC", name.strip().replace("\\", "/").casefold()))
