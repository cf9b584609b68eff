import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.event_times import read_event_times


def times(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "stimuli.csv"
    path.write_bytes(text.encode(encoding))
    return read_event_times(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.5\n1.25\n12\n",
        "\ufefftime_s\r\n0.5\r\n\r\n1.25\r\n12",
        "0.5, 1.25, 12",
        "stim\n.5\n1.25\n1.2e1\n",
        "# time_ms\n5.0e+02\n1.25e+03\n# paused\n1.2e+04\n",
        "Time (s)\n0,5\n1,25\n12\n",
        "StimTimeMs\n500\n1250\n12000\n",
        'Time [ms]\n500\n"1,250.0"\n"12,000"\n',
        "sep=;\nNr;Zeit (ms);\n1;500;\n2;1.250,0;\n3;12.000;\n;;\n",
        "Pacing times with 2 ms pulses\nrate,2\n\npulse,onset,duration_ms\n1,0.5,2\n2,1.25,2\n3,12,2\n",
        "pulse\ttime\n\tms\n1\t500\n2\t1250\n3\t12000\n",
        "label,t\nS1,500 ms\nS1,1.25s\nS2,0.2 min\n",
    ],
)
def test_as_people_save_them(text, tmp_path):
    np.testing.assert_allclose(times(tmp_path, text), [0.5, 1.25, 12])


def test_microseconds_from_an_older_windows_program(tmp_path):
    np.testing.assert_allclose(times(tmp_path, "time (µs)\n500000\n", "cp1252"), [0.5])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no times"),
        ("time\n12:30:01\n", "plain numbers"),
        ("time\nn/a\n1\n", "line 2 has 'n/a'"),
        ("#DIV/0!\n1\n2\n", "line 1"),
        ("n,time\n1,0.5\n2,\n3,4\n", "line 3"),
        ("time\n1\n25\n3\n", "line 4 has 3, which is not later"),
        ("0,5\n1,5\n", "several numbers"),
        ('time\n"1,250"\n"2,500"\n', "decimals or for thousands"),
        ("n,time\n1,0,5\n2,1,5\n", "more numbers than"),
        ("onset,time\n1,2\n3,4\n", "'onset' or 'time'"),
        ("frame\n100\n200\n", "'frame' is not the time"),
        ("interval_ms\n100\n200\n", "not the time"),
        ("All in ms\ntime\n100\n200\n", "names a unit"),
        ("t_ms,pacing\n" + "".join(f"{10 * i},0\n" for i in range(99)), "sampled trace"),
        ("t\0i\0", "UTF-16"),
        pytest.param("1\n" * 3_000_000, "5 MB", id="huge"),
    ],
)
def test_doubt_is_named(text, words, tmp_path):
    with pytest.raises(UserError, match=words):
        times(tmp_path, text)
