import numpy as np
import pandas as pd

from indirect_rec.demo import breaking_news, news_site


def test_the_matrix_and_the_click_table_agree():
    site = news_site()
    table = pd.crosstab(site.clicks["user_id"], site.clicks["item_id"])
    assert np.array_equal(table.loc[site.user_ids, site.item_ids], site.matrix.toarray())
    assert site.articles["item_id"].tolist() == site.item_ids
    assert site.clicks["timestamp"].is_monotonic_increasing


def test_new_articles_have_the_same_columns_and_no_clicks():
    site = news_site()
    assert list(site.new_articles) == ["item_id", "category", "subcategory", "tags", "title"]
    assert list(site.articles) == list(site.new_articles)
    assert not site.new_articles["item_id"].isin(site.clicks["item_id"]).any()


def test_the_seed_decides_the_site():
    assert news_site(1).clicks.equals(news_site(1).clicks)
    assert not news_site(1).articles.equals(news_site(2).articles)


def test_the_big_story_is_the_most_read_and_no_article_is_read_before_it_is_out():
    site = news_site()
    news = breaking_news(site)
    clicks = news.clicks.merge(news.articles)
    assert (clicks["timestamp"] >= clicks["published_at"]).all()
    assert news.articles["published_at"].min() > site.clicks["timestamp"].max()
    assert clicks["item_id"].value_counts().idxmax() == news.story["item_id"]


def test_als_learns_the_planted_subcategories():
    site = news_site()
    neighbours, _ = site.train_als().similar_items(np.arange(len(site.item_ids)), N=2)
    desks = site.articles["subcategory"].to_numpy()
    assert (desks[neighbours[:, 1]] == desks).mean() > 0.9
