"""Reading and writing CSV and Parquet."""
