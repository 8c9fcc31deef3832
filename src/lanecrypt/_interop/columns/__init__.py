"""Rows: lists, arrays, Ragged, Arrow, pandas and Polars."""
