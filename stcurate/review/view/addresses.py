"""The viewer's addresses. Each carries the token, and what is needed to come back to the same place."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import urlencode

from stcurate.review.view.filtering import Filter


class Address(NamedTuple):
    """A page of the samples that a filter chooses or, with an `id`, one sample among them."""

    token: str
    filter: Filter = Filter()
    page: int = 1
    id: str = ""

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        queue, set_, reason, search, pattern, where = (query.get(key, "") for key in Filter._fields)
        page = query.get("page", "")
        return cls(
            query["token"],
            Filter(queue, set_, reason, search, bool(pattern), where.strip()),
            int(page) if re.fullmatch("[0-9]{1,12}", page) else 1,
            query.get("id", "").strip(),
        )

    def query(self) -> dict[str, str]:
        """Return the parameters that are not at their default."""
        values = {"token": self.token, **self.filter._asdict(), "id": self.id}
        values["page"] = self.page if self.page > 1 else ""
        return {key: str(value) for key, value in values.items() if value}

    def __str__(self) -> str:
        return f"/?{urlencode(self.query())}"

    def of_page(self, number: int) -> Self:
        return self._replace(page=number, id="")

    def of_sample(self, name: str) -> Self:
        return self._replace(id=name)

    def filtered(self, **changes: str) -> Self:
        """Return the first page of a filter that differs from this one in some fields."""
        return self._replace(filter=self.filter._replace(**changes), page=1, id="")  # type: ignore[arg-type]
