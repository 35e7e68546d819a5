"""What is made from the cells: tables, figures and the report."""
