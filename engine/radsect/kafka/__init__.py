"""Kafka: clients, typed records, the group loop, scans, and what our topics hold."""
