"""`indirect-rec demo`."""

from __future__ import annotations

from pathlib import Path

import click

from indirect_rec.cli import options
from indirect_rec.cli.demo_story import story_lines
from indirect_rec.cli.files import FileError
from indirect_rec.cli.serving import donor_lines
from indirect_rec.constructors import wrap
from indirect_rec.demo import NewsSite, news_site
from indirect_rec.evaluation.labels import label_of

ARTICLES_SHOWN, READERS_SHOWN, DONORS_SHOWN, FEED_LENGTH = 3, 3, 3, 8


@click.command()
@click.option("--files", type=options.FOLDER, help="Also write the site's CSV files here.")
@options.seed
def demo(files: Path | None, seed: int) -> None:
    """On a generated news site, see who gets new articles and why, and watch a story break."""
    site = news_site(seed)
    if files:
        _write_files(site, files)
    click.echo(
        f"A generated news site (nothing in it is real): {len(site.user_ids)} readers, "
        f"{len(site.articles)} articles, {len(site.clicks):,} clicks.\n"
        f"Training ALS and wrapping it, then publishing {len(site.new_articles)} articles "
        "that it has never seen."
    )
    rec = wrap(
        site.train_als(),
        site.articles,
        interactions=site.clicks,
        user_ids=site.user_ids,
        item_ids=site.item_ids,
    )
    before = rec.copy()
    rec.add_items(site.new_articles)

    history = site.clicks.merge(site.articles).groupby("user_id")["subcategory"]
    for article in site.new_articles.drop_duplicates("category")[:ARTICLES_SHOWN].itertuples():
        click.echo(
            f'\nNEW  "{article.title}" ({article.category}/{article.subcategory}; '
            f"tags: {article.tags.replace('|', ', ')})\nIt goes first to:"
        )
        audience = rec.recommend_users(article.item_id, READERS_SHOWN)
        for reader, score in zip(audience.ids, audience.scores, strict=True):
            read = history.get_group(reader)
            on_topic = f"{(read == article.subcategory).sum()} of {len(read)} clicks"
            click.echo(f"  {score:9.4f}  {reader}, with {on_topic} on {article.subcategory}")
        reader = audience.ids[0]
        click.echo(f"The score for {reader} borrows most from:")
        click.echo("\n".join(donor_lines(rec, rec.explain(reader, article.item_id), DONORS_SHOWN)))

    click.echo(f"\nThe highest scores of {reader}, with known and new articles on one scale:")
    for entry in rec.recommend(reader, FEED_LENGTH, ranking="score").to_frame().itertuples():
        mark = "   " if entry.source == "base" else "NEW"
        click.echo(f"  {entry.score:9.4f}  {mark}  {label_of(rec, entry.item_id)}")
    click.echo("\n" + "\n".join(story_lines(before, site, seed)))
    click.echo("\nOn your own data: indirect-rec evaluate INTERACTIONS ITEMS --report report.html")


def _write_files(site: NewsSite, folder: Path) -> None:
    tables = {folder / f"{n}.csv": getattr(site, n) for n in ("clicks", "articles", "new_articles")}
    if taken := [path for path in tables if path.exists()]:
        raise FileError(f"{taken[0]} exists already. Choose another folder for the demo's files.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        table.to_csv(path, index=False)
