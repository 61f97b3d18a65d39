from airflow.sdk import DAG

from airflow_provider_mcp import MCPWatch

orders = MCPWatch("event_shop", name="live_orders", event="order.placed")

with DAG("fulfil", schedule=orders.asset, is_paused_upon_creation=True):
    orders.changes()
