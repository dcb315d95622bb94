"""The records that are kept in the store, their keys, their encoding, and the migrations between formats."""
