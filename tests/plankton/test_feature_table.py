from docs.feature_table import PAGE, feature_table


def test_the_docs_table_is_current():
    assert PAGE.read_text(encoding="utf-8") == feature_table(), "Run python -m docs.feature_table"
