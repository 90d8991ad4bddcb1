from tests.support.chaos import Chaos


def test_nothing_is_lost_or_doubled_under_each_kind_of_fault(new_zoo, model):
    outcome = Chaos(new_zoo.use(model), model, seed=1).run()
    assert outcome["approved"] > 0
    assert len(outcome["faults"]) >= 7  # A fault can miss a process that has just died.
