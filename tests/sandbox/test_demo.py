from tests.support import running


def test_demo_shows_a_sectioned_report_and_the_example_service():
    done = running.run("demo", env={"COLUMNS": "200"})
    output = done.stdout.decode()
    assert done.returncode == 0, done.stderr
    assert "As dictated" in output
    assert "Upper abdomen" in output
    assert "final, embolism present: ALERT" in output
    assert "embolism not-mentioned: no alert" in output
    raised, withdrawn = [line.split(" ", 1) for line in output.splitlines() if "ALERT" in line][-2:]
    assert raised == [withdrawn[0], "preliminary, embolism present: ALERT"]
    assert withdrawn[1] == "final, embolism absent: ALERT WITHDRAWN"


def test_without_java_the_demo_says_so_and_points_to_convert(tmp_path):
    done = running.run("demo", env={"PATH": str(tmp_path)})
    assert done.returncode == 2
    assert b"Java 17" in done.stderr
    assert b"radsect convert" in done.stderr
