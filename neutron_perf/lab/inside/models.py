"""Lists the tables that the lab's Neutron needs, in the working folder."""

from pathlib import Path

TABLES_FILE = "tables.txt"

if __name__ == "__main__":
    from neutron.db.migration.models import head

    Path(TABLES_FILE).write_text("\n".join(head.get_metadata().tables))
