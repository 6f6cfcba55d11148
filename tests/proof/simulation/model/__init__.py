"""An in-memory model of the database. `tests/proof/test_store_contract.py` holds it equal to PostgreSQL."""
