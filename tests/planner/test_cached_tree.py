from stoker_planner.cached_tree import is_large
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import REVISION


def test_a_long_template_takes_the_thread_however_well_it_compresses():
    vault = Vault(["k" * 32])
    short, long = (
        vault.encrypt(REVISION, ("root", 1), {"template": "1," * count}) for count in (10_000, 1_000_000)
    )
    assert len(long) < 20_000
    assert [is_large(vault, "root", 1, {1: revision}) for revision in (short, long)] == [False, True]
