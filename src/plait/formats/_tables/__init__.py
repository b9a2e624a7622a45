"""The one reader of tables. `opening` turns a file, a data frame or rows into a `sheet.Sheet`."""
