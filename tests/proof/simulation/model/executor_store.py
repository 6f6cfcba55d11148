"""The model of `stoker_store.tasks.store.ExecutorStore`."""

from stoker_store.formats.blob_columns import RESOURCE, TASK
from stoker_store.formats.versions import CURRENT_FORMAT
from stoker_store.tasks.attempts import encrypt_outcome
from stoker_store.tasks.orphans import sweep_id, sweep_task
from stoker_store.tasks.rows import encrypt_checkpoint
from tests.proof.simulation.model.tables import VAULT, AttemptRow, InputRow


class ModelExecutorStore:
    """Answers each call at once. Every executor serves every pool."""

    vault = VAULT

    def __init__(self, tables):
        self.tables, self._trees, self._clock = tables, tables.trees, tables.clock

    async def commit(self, write, *arguments):
        """Run one of the methods that change the tables, and return its result."""
        return write(*arguments)

    # Claims

    async def claim(self, lease, keys):
        return await self.commit(self._claim, lease, keys)

    def _claim(self, lease, keys):
        records = []
        for root_id, task_id in () if self.tables.leases[lease].ended else sorted(keys):
            row = self._trees[root_id].attempts.get(task_id)
            if row is not None and row.lease is None and row.due_at <= self._clock.now:
                row.lease = lease
                records.append(row.to_record())
        return records

    async def release(self, lease, keeping):
        return await self.commit(self._release, lease, keeping)

    def _release(self, lease, keeping):
        rows = [row for row in self.tables.attempts() if row.lease == lease and row.key not in keeping]
        for row in rows:
            row.attempt, row.lease, row.due_at = row.attempt + 1, None, self._clock.now
            row.unsure, row.expects_message = row.unsure or row.checkpoint is None, False
        return [row.to_hint() for row in rows]

    async def end_lease(self, lease):
        return await self.commit(self._end_lease, lease)

    def _end_lease(self, lease):
        self.tables.leases[lease].ended = True
        return self._release(lease, ())

    # Fenced writes

    def _fenced_row(self, lease, attempt, finishes=False):
        """Return the attempt's row, or None if the lease no longer has that attempt.

        With no lease, the only write that is allowed is the one that finishes the task.
        """
        row = self._trees[attempt.root_id].attempts.get(attempt.task_id)
        is_held = row is not None and row.lease == lease and row.attempt == attempt.number
        return row if is_held and (lease is not None or finishes) else None

    async def save(self, lease, saves):
        return await self.commit(self._save, lease, saves)

    def _save(self, lease, saves):
        stored = set()
        for attempt, checkpoint in saves:
            if row := self._fenced_row(lease, attempt):
                row.checkpoint = encrypt_checkpoint(VAULT, row.key, checkpoint)
                stored.add(row.key)
        return stored

    async def park(self, lease, parks):
        return await self.commit(self._park, lease, parks)

    def _park(self, lease, parks):
        seconds_until_due, now = {}, self._clock.now
        for attempt, checkpoint in parks:
            if row := self._fenced_row(lease, attempt):
                row.lease, row.expects_message = None, False
                row.checkpoint = encrypt_checkpoint(VAULT, row.key, checkpoint)
                latest = max(row.deadline + 2, now + 1)
                row.due_at = now if row.cancelled else min(now + checkpoint.delay, latest)
                seconds_until_due[row.key] = row.due_at - now
        return seconds_until_due

    async def end(self, lease, endings):
        return await self.commit(self.end_attempts, lease, endings)

    def end_attempts(self, lease, endings):
        """Store each outcome, and either finish the task or queue the next attempt."""
        return {ending.attempt.key for ending in endings if self._end_attempt(lease, ending)}

    def _end_attempt(self, lease, ending):
        attempt, outcome, successor = ending.attempt, ending.outcome, ending.next
        if (row := self._fenced_row(lease, attempt, finishes=successor is None)) is None:
            return False
        tree, now = self._trees[row.root_id], self._clock.now
        if body := encrypt_outcome(VAULT, ending):
            tree.outcomes[row.task_id, row.attempt] = InputRow(now, body)
        if successor is None:
            del tree.attempts[row.task_id]
            if attempt.task.verb == "create" and (outcome.uncertain or attempt.number > 1):
                tree.kept_ids[row.task_id] = outcome.physical_id
        else:
            row.attempt, row.lease, row.expects_message = row.attempt + 1, None, False
            row.due_at = now + (0 if row.cancelled else ending.delay)
            row.checkpoint = successor.checkpoint and encrypt_checkpoint(VAULT, row.key, successor.checkpoint)
            row.unsure, row.failures = successor.uncertain, successor.failures
            row.losses, row.kills = successor.losses, successor.kills
        return True

    # Other writes

    async def queue_sweeps(self, creates):
        await self.commit(self._queue_sweeps, creates)

    def _queue_sweeps(self, creates):
        now = self._clock.now
        for create in creates:
            row = AttemptRow(
                root_id=create.root_id,
                task_id=sweep_id(create, CURRENT_FORMAT),
                project=create.project,
                type=create.task.type,
                pool=create.task.pool,
                detached=True,
                deadline=max(create.deadline, now) + 86_400,
                task=VAULT.encrypt(TASK, (), sweep_task(create)),
                due_at=now + 2,
            )
            self._trees[row.root_id].attempts.setdefault(row.task_id, row)

    async def set_suspect(self, lease, suspect):
        await self.commit(setattr, self.tables.leases[lease], "suspect", suspect)

    # Reads

    async def kept_objects(self, sweep):
        tree = self._trees[sweep.root_id]
        if sweep.task.id in tree.attempts:
            return "create is running"
        if sweep.task.id not in tree.kept_ids:
            return "create was certain"
        body = tree.resources.get(sweep.task.resource_id)
        resource = body and VAULT.decrypt(RESOURCE, (), body)
        if resource and resource.in_flight and resource.in_flight.verb == "create":
            return "create is running"
        ids = (tree.kept_ids[sweep.task.id], resource and resource.physical_id)
        return [id for id in ids if id is not None]

    async def count_peers(self, pools):
        tables = self.tables
        return sum(row.service == "executor" and tables.is_live(id) for id, row in tables.leases.items())

    async def cancelled(self, lease, pools):
        rows = [row for row in self.tables.attempts() if row.cancelled]
        waiting = [row.to_hint() for row in rows if row.lease is None]
        return {row.key for row in rows if row.lease == lease}, waiting

    async def deadlines(self, keys):
        rows = (self._trees[root_id].attempts.get(task_id) for root_id, task_id in keys)
        return {row.key: row.deadline for row in rows if row}

    async def overdue(self, pools, patience, saturated, limit):
        projects, types = saturated
        rows = [
            row
            for row in self.tables.attempts()
            if self.is_overdue(row, patience) and row.project not in projects and row.type not in types
        ]
        return [row.to_hint() for row in sorted(rows, key=lambda row: row.due_at)[:limit]]

    def is_overdue(self, row, patience):
        return row.lease is None and row.due_at + patience * row.expects_message <= self._clock.now
