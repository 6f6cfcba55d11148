"""One seed drives the engine, the executor's runs and the reaper's verdicts, on a virtual clock."""
