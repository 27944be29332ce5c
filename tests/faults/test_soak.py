from tests.faults import soak


def test_a_short_soak_stays_under_the_memory_limit(topics, start):
    worker = start("run", env=topics.env).wait_until_ready()

    assert 0 < max(soak.run(topics, worker, reports=3000)) < soak.LIMIT_MB
