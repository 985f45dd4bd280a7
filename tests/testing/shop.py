"""Plain SQLAlchemy code, with nothing of Neutron's."""

import sqlalchemy as sa
from sqlalchemy import orm


class Base(orm.DeclarativeBase):
    pass


class Shelf(Base):
    __tablename__ = "shelves"
    id = sa.Column(sa.Integer, primary_key=True)
    books = orm.relationship("Book", back_populates="shelf")


class Book(Base):
    __tablename__ = "books"
    id = sa.Column(sa.Integer, primary_key=True)
    shelf_id = sa.Column(sa.ForeignKey("shelves.id"))
    shelf = orm.relationship(Shelf, back_populates="books")


class Shop:
    """Each shelf holds two books."""

    def __init__(self, file, shelves=3):
        self.engine = sa.create_engine(f"sqlite:///{file}")
        Base.metadata.create_all(self.engine)
        self.stock(shelves)

    def stock(self, shelves):
        with orm.Session(self.engine) as session, session.begin():
            session.execute(sa.delete(Book))
            session.execute(sa.delete(Shelf))
            session.add_all(Shelf(id=n, books=[Book(), Book()]) for n in range(shelves))
        return self

    def shelves(self, *ids):
        with orm.Session(self.engine) as session:
            query = sa.select(Shelf).where(Shelf.id.in_(ids)) if ids else sa.select(Shelf)
            return len(session.scalars(query).all())

    def books_on(self, shelf_id):
        """No index serves this."""
        with orm.Session(self.engine) as session:
            return len(session.scalars(sa.select(Book).where(Book.shelf_id == shelf_id)).all())

    def books_lazily(self):
        with orm.Session(self.engine) as session:
            return [len(shelf.books) for shelf in session.scalars(sa.select(Shelf)).all()]

    def books_at_once(self):
        with orm.Session(self.engine) as session:
            query = sa.select(Shelf).options(orm.selectinload(Shelf.books))
            return [len(shelf.books) for shelf in session.scalars(query)]

    def books_by_join(self):
        with orm.Session(self.engine) as session:
            query = sa.select(Shelf).options(orm.joinedload(Shelf.books))
            return [len(shelf.books) for shelf in session.scalars(query).unique()]
