from stoker_planner.fair_queue import FairQueue


async def test_a_project_with_many_trees_gets_no_more_turns_than_one_with_few():
    queue = FairQueue()
    for root_id in ("a1", "a2", "a3", "a1", "b1", "c1"):
        queue.add(root_id[0], root_id)
    assert await queue.take(2) == ["a1", "b1"]
    assert await queue.take(9) == ["c1", "a2", "a3"]
