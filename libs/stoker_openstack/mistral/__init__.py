"""Mistral's workflows and cron triggers, and resources that workflows manage."""
