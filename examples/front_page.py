"""A front page of several shelves, on which no article appears twice."""

from indirect_rec import Recommendations, Recommender, wrap
from indirect_rec.demo import news_site


def front_page(rec: Recommender, reader: str, last_read: str) -> dict[str, Recommendations]:
    """Fill the shelves in order of importance. Each leaves out what the earlier ones hold."""
    page: dict[str, Recommendations] = {}

    def rules() -> dict:
        return {"exclude": [item for shelf in page.values() for item in shelf], "max_showings": 3}

    page["For you"] = rec.recommend(reader, 6, max_per={"subcategory": 2}, diversity=0.3, **rules())
    page["Because you read"] = rec.similar_items(last_read, 4, user=reader, **rules())
    page["New"] = rec.recommend(reader, 4, new_share=1, **rules())
    for section in ("nature", "sport"):
        page[section.title()] = rec.recommend(reader, 4, where={"category": section}, **rules())

    # Saying what was shown is what lets `max_showings` rest an article.
    shown = rules()["exclude"]
    rec.observe([{"user_id": reader, "item_id": item, "kind": "shown"} for item in shown])
    return page


site = news_site()  # Generated: no article or reader in it is real.
ids = {"user_ids": site.user_ids, "item_ids": site.item_ids}
rec = wrap(site.train_als(), site.articles, interactions=site.clicks, **ids)
rec.add_items(site.new_articles)

page = front_page(rec, "reader-007", site.clicks.query("user_id == 'reader-007'").item_id.iloc[-1])
for heading, shelf in page.items():
    print(heading)
    for record in rec.get_items(shelf.ids).values():
        print(f"  {record['title']} ({record['subcategory']})")
