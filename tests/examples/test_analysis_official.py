"""The official client drives the analysis example, and checks each result against its schema."""

import asyncio
from base64 import b64decode
from io import BytesIO

import pytest
from mcp.types import ImageContent
from PIL import Image

from tests.examples.official import official_client
from tests.examples.sales import data_folder
from tests.wire import ERAS, EXAMPLES

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("era", ERAS)
def test_from_a_file_to_tables_and_a_chart(tmp_path, era):
    env = {"ANALYSIS_DATA": str(data_folder(tmp_path))}

    async def session():
        async with official_client(
            era, "-m", "mcpkit", EXAMPLES / "analysis.py", env=env
        ) as client:

            async def value(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content.get("result", result.structured_content)

            assert await value("list_files") == ["sales.csv"]
            loaded = await value("load_csv", name="sales.csv", dates=["day"])
            assert (loaded["rows"], loaded["columns"]) == (4, ["day", "region", "units", "price"])
            assert loaded["missing"] == {"day": 1, "region": 1, "units": 0, "price": 2}
            assert loaded["first_rows"][0]["day"] == "2024-01-01T00:00:00"
            handle = loaded["handle"]

            assert await value("top_rows", handle=handle, by="units", count=2) == [
                {"day": "2024-01-02T00:00:00", "region": "south", "units": 5, "price": None},
                {"day": None, "region": "north", "units": 4, "price": 2.5},
            ]
            by_region = {"handle": handle, "by": "region", "column": "units"}
            assert await value("summarize", **by_region) == [
                {"region": "north", "sum_of_units": 7},
                {"region": "south", "sum_of_units": 5},
                {"region": None, "sum_of_units": 1},
            ]
            described = {row["statistic"]: row for row in await value("describe", handle=handle)}
            assert (described["mean"]["units"], described["top"]["region"]) == (3.25, "north")
            assert described["mean"]["region"] is None

            [block] = (await client.call_tool("chart", by_region)).content
            assert isinstance(block, ImageContent) and block.mime_type == "image/png"
            picture = Image.open(BytesIO(b64decode(block.data))).convert("RGB")
            bars = {colour: n for n, colour in picture.getcolors(10**6)}[31, 119, 180]
            assert bars > picture.width * picture.height / 5

            refused = await client.call_tool("describe", {"handle": "0"})
            assert refused.is_error and "load_csv" in refused.content[0].text

    asyncio.run(session())
