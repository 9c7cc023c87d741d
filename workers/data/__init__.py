"""Files are read once into a table of a fixed form, which is stored as Parquet. Tasks make arrays from it."""
