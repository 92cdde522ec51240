"""Swap one base model for another. The catalogue, new articles included, carries over."""

import numpy as np
from sklearn.decomposition import TruncatedSVD

from indirect_rec import ItemSimilarities, Predictor, wrap
from indirect_rec.demo import news_site

site = news_site()
training = {"interactions": site.matrix, "user_ids": site.user_ids, "item_ids": site.item_ids}
titles = dict(site.new_articles[["item_id", "title"]].values)

clicks = site.matrix.toarray()
inverse = np.linalg.inv(clicks.T @ clicks + 200 * np.eye(len(site.item_ids)))


def user_knn(users, items):
    return (clicks[users] @ clicks.T) ** 2 @ clicks[:, items]


others = {
    "scikit-learn's SVD": TruncatedSVD(16, random_state=0).fit(site.matrix),
    "EASE weights": ItemSimilarities(np.eye(len(inverse)) - inverse / np.diag(inverse)),
    "a predict function": Predictor(user_knn, *clicks.shape),
}


def show(name, rec):
    best = rec.recommend("reader-000", n=3, candidates=list(titles))
    print(f"{name:20}", " | ".join(titles[article] for article in best))


print("New articles for reader-000, on a generated news site")
rec = wrap(site.train_als(), site.articles, **training)
rec.add_items(site.new_articles)
show("implicit's ALS", rec)
for name, model in others.items():
    show(name, rec.rewrap(model, **training))
