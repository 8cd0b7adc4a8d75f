import re


def test_the_demo_runs_every_job_and_leaves_existing_files_alone(tmp_path, cli):
    (tmp_path / "plankton").write_text("mine")
    done = cli("demo", tmp_path, "--workers", 1)
    assert done.code == 0, done.err
    assert float(re.search(r"Accuracy (\S+) on 150", done.out)[1]) > 0.85
    index = tmp_path / "demo-2" / "index.html"
    assert done.out.splitlines()[-1] == index.resolve().as_uri()
    linked = {index.parent / path for path in re.findall(r'href="\./(.*?)"', index.read_text())}
    assert linked == set(index.parent.rglob("*.html")) - {index}
    assert "Plankton evaluation (plankton/evaluation.html)" in index.read_text()
    assert (tmp_path / "plankton").read_text() == "mine"
    for result in ("plankton/bloom.csv", "photos/results/photos.csv", "fluorescence/shares.csv"):
        assert (tmp_path / "demo-2" / result).stat().st_size
