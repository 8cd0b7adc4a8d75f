import datetime

import pandas as pd
import pytest

from imgphyto.io.dates import parse_dates
from imgphyto.records.errors import InputError


@pytest.mark.parametrize(
    "value",
    [
        *["2018-08-23", "2018/8/23", "2018.08.23", "20180823", "23/08/2018", "8/23/18", "23.8.18"],
        *["23 Aug 2018", "August 23, 2018", "23-Aug-18", "23AUG2018", " 2018-08-23 "],
        *[20180823, 20180823.0, 43335, datetime.date(2018, 8, 23)],
    ],
)
def test_spellings_of_one_day(value):
    assert parse_dates([value], source="t")[0] == pd.Timestamp(2018, 8, 23)


@pytest.mark.parametrize(
    "value",
    [
        *["2018:08:23 13:30:00", "2018-08-23T15:30+02:00", "8/23/2018 1:30 PM", 43335.5625],
        *["20180823_133000", "D20180823T133000", "2018-08-23T13:30:00Z", "23.08.2018 13:30"],
    ],
)
def test_spellings_of_one_moment(value):
    assert parse_dates([value], source="t")[0] == pd.Timestamp(2018, 8, 23, 13, 30)


def test_one_date_settles_the_order_of_the_rest_and_gaps_stay():
    dates = parse_dates(pd.Series(["01/02/2024", None, "13/02/2024"], index=[5, 6, 7]), source="t")
    assert dates[5] == pd.Timestamp(2024, 2, 1)
    assert pd.isna(dates[6])


@pytest.mark.parametrize("values", [[], [None], [""]])
def test_nothing_gives_no_dates(values):
    assert parse_dates(values, source="t").dt.year.isna().sum() == len(values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/02/2024"], "day or the month first"),
        (["13/02/2024", "02/13/2024"], "one order"),
        *[([value], "not a date") for value in ["13:47", "May 3", "3", "2024-13-01", "31/02/2024"]],
    ],
)
def test_doubtful_dates_name_the_cause(values, message):
    with pytest.raises(InputError, match=message):
        parse_dates(values, source="t")
