"""An ordinary MCP server, made with the SDK."""

from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

server = MCPServer("shop")


class Item(BaseModel):
    name: str
    price: float


@server.tool()
async def total(items: list[Item], discount: float | None = None) -> Item:
    """Add up a basket."""
    return Item(name="total", price=sum(item.price for item in items) - (discount or 0))


@server.tool()
async def logo() -> Image:
    return Image(data=b"\x89PNG\r\n\x1a\nlogo", format="png")


@server.tool()
async def add(how: str, context: Context) -> None:
    """Each way reaches only the clients of one revision."""
    server.add_tool(logo, name=how)
    await (context.notify_tools_changed() if how == "listen" else context.session.send_tool_list_changed())


server.run()
