"""The mathematics, written once over words. On ints it runs as a reference, and on traced words it records."""
