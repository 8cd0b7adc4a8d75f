import re


def test_the_demo_runs_every_job_and_leaves_existing_files_alone(tmp_path, cli):
    (tmp_path / "plankton").write_text("mine")
    done = cli("demo", tmp_path, "--workers", 1)
    assert done.code == 0, done.err
    assert float(re.search(r"Accuracy (\S+) on 150", done.out)[1]) > 0.85
    assert (tmp_path / "plankton").read_text() == "mine"
    for result in ("plankton/bloom.csv", "photos/results/photos.csv", "fluorescence/shares.csv"):
        assert (tmp_path / "demo-2" / result).stat().st_size
