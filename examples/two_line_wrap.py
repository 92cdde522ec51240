"""Wrap a trained implicit model, and score an article that it has never seen."""

from indirect_rec import wrap
from indirect_rec.demo import news_site

site = news_site()  # Generated: no article or reader in it is real.
als = site.train_als()  # Stands in for your own model.
lions = {"title": "Lions at risk", "subcategory": "wildlife", "tags": ["lions", "africa"]}

rec = wrap(als, site.articles, user_ids=site.user_ids, item_ids=site.item_ids)
score = rec.score("reader-007", lions)

print(f"reader-007 scores the new article {score:.3f}. These readers would like it most:")
print(rec.recommend_users(lions, n=5, exclude_seen=False))
