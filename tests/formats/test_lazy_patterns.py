from stepwatch.formats.marks import MARKERS
from stepwatch.formats.signatures import SIGNATURES
from stepwatch.formats.signatures.notes import NOTES


def test_every_pattern_of_the_tables_compiles():
    """Importing does not show a faulty one, since each is compiled only when a line holds its phrase."""
    for row in (*SIGNATURES, *MARKERS, *NOTES):
        assert not row.pattern or callable(row.pattern.search), row.phrase
