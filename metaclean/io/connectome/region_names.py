"""Finding and reading the file that names a label image's regions."""

import re
from itertools import dropwhile, takewhile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from metaclean.connectome.regions import Regions
from metaclean.core.cells import column_key, is_number
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.io.connectome.regions import regions_in
from metaclean.io.names import entities, image_stem
from metaclean.io.tables import MAX_TABLE_LINES, Table, read_table
from metaclean.io.text import read_lines, split_rows

_COLOUR_TABLES = (".txt", ".lut")
_BACKGROUND = re.compile(
    r"\W*|n/?a|none|null|air|bg|0"
    r"|.*(background|unknown|unclassified|unlabell?ed|undefined|outside|empty|clear|medial.?wall).*"
)
_OWN_TABLE = "Put a TSV of index and name beside the image, under the image's own name"


def find_names_table(image: Path) -> Path | None:
    """The table of the image's own name, or else the one that BIDS, Schaefer or FSL mean for it."""
    stem = image_stem(image)
    stems = dict.fromkeys([stem, f"{stem}.nii", re.sub(r"(?<=_order)_.*", "", stem)])
    lists = [
        image.parent / folder / f"{own}{suffix}"
        for folder in ("", "freeview_lut")
        for own in stems
        for suffix in (".csv", ".xml", *_COLOUR_TABLES)
    ]
    if (own := image.with_name(f"{stem}.tsv")).is_file():
        return own
    return _inherited_table(image) or next(filter(Path.is_file, lists), None) or _fsl_xml(image)


def _inherited_table(image: Path) -> Path | None:
    """BIDS: a table serves every image that has all of its entities. The most specific wins."""
    own, suffix = entities(image), image_stem(image).rpartition("_")[2]
    atlas_keys = own.keys() & {"atlas", "seg"} or own.keys() & {"desc"}
    for folder in image.absolute().parents if own else ():
        fitting = {
            path: len(keys)
            for path in sorted(folder.glob("*.tsv"))
            if path.stem.rpartition("_")[2] == suffix
            and (keys := entities(path.stem)).items() <= own.items()
            and (not atlas_keys or atlas_keys & keys.keys())
        }
        if fitting:
            return _only(image, [p for p in fitting if fitting[p] == max(fitting.values())])
        if not re.fullmatch(r"anat|(tpl|cohort|atlas)-.*", folder.name):
            break
    return None


def _fsl_xml(image: Path) -> Path | None:
    """FSL keeps each description a folder up, and names only one threshold's image in it."""

    def at_any_threshold(name: str) -> str:
        return re.sub(r"-thr\d+", "", image_stem(name.strip()))

    for folder in image.absolute().parents[:2]:
        fitting = []
        for path in sorted(folder.glob("*.xml")):
            try:
                files = ElementTree.parse(path).iterfind("header/images/*")
            except (ElementTree.ParseError, OSError, ValueError):  # not an atlas's
                continue
            if at_any_threshold(image.name) in (at_any_threshold(own.text or "") for own in files):
                fitting.append(path)
        if fitting:
            return _only(image, fitting)
    return None


def _only(image: Path, tables: list[Path]) -> Path:
    if len(tables) > 1:
        cause = f"both {tables[0].name} and {tables[1].name} could name its regions"
        raise InputError(image, cause, _OWN_TABLE)
    return tables[0]


def read_region_names(path: Path, highest_code: float) -> tuple[np.ndarray, Regions] | None:
    """The codes in ascending order, and their regions. ``highest_code`` is the image's."""
    table = _read_any_table(path)
    if table is None:
        log.warning("%s does not give a code and a name on each line: regions are numbered", path)
        return None
    codes, regions = table.numbers("index"), regions_in(table)
    if np.any(codes != np.round(codes)) or len(set(codes)) < len(codes):
        raise InputError(path, "an index is missing or repeated", "Give each region its own")
    zeroth = [name for name, code in zip(regions.names, codes, strict=True) if code == 0]
    if zeroth and 1 in codes and not _BACKGROUND.fullmatch(zeroth[0].lower()):
        if highest_code != codes.max() + 1:
            cause = f"index 0 is {zeroth[0]!r}, which may be the background or the first region"
            remedy = "Remove that row if it is the background; otherwise add 1 to every index"
            raise InputError(path, cause, remedy)
        codes = codes + 1  # it counts the volumes of a probabilistic atlas, as FSL does
    rows = [row for row in np.argsort(codes) if codes[row]]
    return codes[rows], regions.select(rows)


def _read_any_table(path: Path) -> Table | None:
    if path.suffix == ".xml":
        return _read_xml(path)
    if path.suffix not in _COLOUR_TABLES:
        return read_table(path, ["index", "name"], ["index", "label"])
    lines = read_lines(path, MAX_TABLE_LINES)
    for separator in " ;,":
        found = split_rows(path, lines, separator)
        body = list(dropwhile(lambda row: not is_number(row[1][0]), found))
        if any("index" in map(column_key, cells) for _, cells in found[: len(found) - len(body)]):
            return read_table(path, ["index", "name"], ["index", "label"])
        # Colours are the columns of numbers: before the name for FSLeyes, after it for FreeSurfer.
        before, after = (
            min((len([*takewhile(is_number, cells[::way])]) for _, cells in body), default=0)
            for way in (1, -1)
        )
        if before and all(len(cells) > before + after for _, cells in body):
            rows = [[cells[0], " ".join(cells[before : len(cells) - after])] for _, cells in body]
            return Table(path, ["index", "name"], rows, [line for line, _ in body])
    return None


def _read_xml(path: Path) -> Table:
    """FSL gives a label's index as an attribute, and SPM as an element."""
    try:
        root = ElementTree.parse(path).getroot()
        # A probabilistic atlas's indices count its volumes from 0, and its label image from 1.
        offset = (root.findtext("header/type") or "label").strip().lower() != "label"
        rows = [
            [
                str(int(label.get("index") or label.findtext("index") or "") + offset),
                (label.findtext("name") or label.text or "").strip(),
            ]
            for label in root.iterfind("data/label")
        ]
        if not rows:
            raise ValueError("it lists no labels")
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(path, f"not an atlas's description ({error})", _OWN_TABLE) from error
    return Table(path, ["index", "name"], rows, list(range(1, len(rows) + 1)))
