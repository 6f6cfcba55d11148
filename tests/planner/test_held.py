from stoker_planner.held import is_large
from stoker_store.vault import Vault


def test_a_long_template_takes_the_thread_however_well_it_compresses():
    vault = Vault(["k" * 32])
    short, long = (vault.seal({"template": "1," * count}) for count in (10_000, 1_000_000))
    assert len(long) < 20_000
    assert [is_large(vault, 1, {1: revision}) for revision in (short, long)] == [False, True]
