"""A shop that follows the policy of the τ-bench retail data, in a SQLite file of its own."""

import ast
import contextlib
import json
import operator
import sqlite3

from surefoot import Rejected

READS, WRITES = {}, {}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}

# Keys are not unique in the ledger: the shop must not hide a write that comes twice.
_SCHEMA = """
CREATE TABLE records (kind TEXT, id TEXT, body TEXT, PRIMARY KEY (kind, id));
CREATE TABLE ledger (key TEXT, action TEXT, arguments TEXT, result TEXT);
"""


class Shop:
    def __init__(self, path):
        self.path = path

    @contextlib.contextmanager
    def _transaction(self):
        with contextlib.closing(sqlite3.connect(self.path)) as db, db:
            yield db

    def stock(self, data):
        rows = [(kind, id, json.dumps(body)) for kind, bodies in data.items() for id, body in bodies.items()]
        with self._transaction() as db:
            db.executescript(_SCHEMA)
            db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)

    def do(self, action, arguments, key=None):
        with self._transaction() as db:
            records = Records(db)
            result = (READS | WRITES)[action](records, **arguments)
            if action in WRITES:
                records.save()
                entry = key, action, json.dumps(arguments, sort_keys=True), json.dumps(result)
                db.execute("INSERT INTO ledger VALUES (?, ?, ?, ?)", entry)
        return result

    def result_of(self, key):
        with self._transaction() as db:
            row = db.execute("SELECT result FROM ledger WHERE key = ?", [key]).fetchone()
        return row and json.loads(row[0])

    def records(self):
        with self._transaction() as db:
            return {(kind, id): body for kind, id, body in db.execute("SELECT * FROM records")}

    def ledger(self):
        """Without the keys, which are random."""
        with self._transaction() as db:
            return db.execute("SELECT action, arguments, result FROM ledger ORDER BY rowid").fetchall()


class Records:
    """What one action has read, and may have changed in place."""

    def __init__(self, db):
        self._db, self._read = db, {}

    def get(self, kind, id):
        if (kind, id) not in self._read:
            self._read[kind, id] = self.find(kind, "id = ?", id)
        return self._read[kind, id]

    def find(self, kind, where, *values):
        query = f"SELECT body FROM records WHERE kind = ? AND {where}"
        row = self._db.execute(query, [kind, *values]).fetchone()
        require(row, f"nothing among the {kind} matches {', '.join(values)}")
        return json.loads(row[0])

    def save(self):
        rows = [(json.dumps(body), kind, id) for (kind, id), body in self._read.items()]
        self._db.executemany("UPDATE records SET body = ? WHERE kind = ? AND id = ?", rows)


def require(condition, why):
    if not condition:
        raise Rejected(why)


def read(action):
    return READS.setdefault(action.__name__, action)


def write(action):
    return WRITES.setdefault(action.__name__, action)


@read
def find_user_id_by_email(db, email: str):
    return db.find("users", "lower(json_extract(body, '$.email')) = lower(?)", email)["user_id"]


@read
def find_user_id_by_name_zip(db, first_name: str, last_name: str, zip: str):
    fields = ("name.first_name", "name.last_name", "address.zip")
    where = " AND ".join(f"lower(json_extract(body, '$.{field}')) = lower(?)" for field in fields)
    return db.find("users", where, first_name, last_name, zip)["user_id"]


@read
def get_user_details(db, user_id: str):
    return db.get("users", user_id)


@read
def get_order_details(db, order_id: str):
    return db.get("orders", order_id)


@read
def get_product_details(db, product_id: str):
    return db.get("products", product_id)


@read
def get_item_details(db, item_id: str):
    product = db.find("products", "? IN (SELECT key FROM json_each(body, '$.variants'))", item_id)
    return product["variants"][item_id]


@read
def calculate(db, expression: str):
    def value(node):
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        require(isinstance(node, ast.Constant) and type(node.value) in (int, float), "that is not arithmetic")
        return node.value

    return round(value(ast.parse(expression, mode="eval").body), 2)


@write
def transfer_to_human_agents(db, summary: str):
    return "transferred"


@write
def modify_user_address(
    db, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
):
    user = db.get("users", user_id)
    user["address"] = _address(address1, address2, city, state, country, zip)
    return user


@write
def modify_pending_order_address(
    db, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
):
    order = _order(db, order_id, "pending")
    order["address"] = _address(address1, address2, city, state, country, zip)
    return order


@write
def cancel_pending_order(db, order_id: str, reason: str):
    order = _order(db, order_id, "pending")
    require(reason in ("no longer needed", "ordered by mistake"), "that is no reason to cancel")
    _pay(db, order, _paid_by(order), -_total(order))
    order.update(status="cancelled", cancel_reason=reason)
    return order


@write
def modify_pending_order_payment(db, order_id: str, payment_method_id: str):
    order = _order(db, order_id, "pending")
    before = _paid_by(order)
    require(payment_method_id != before, "the order is paid that way already")
    _pay(db, order, payment_method_id, _total(order))
    _pay(db, order, before, -_total(order))
    return order


@write
def modify_pending_order_items(
    db, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
):
    order = _order(db, order_id, "pending")
    swaps, difference = _swaps(db, order, item_ids, new_item_ids)
    _pay(db, order, payment_method_id, difference)
    for item, variant in swaps:
        item.update({field: variant[field] for field in ("item_id", "price", "options")})
    order["status"] = "pending (items modified)"
    return order


@write
def exchange_delivered_order_items(
    db, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
):
    order = _order(db, order_id, "delivered")
    _, difference = _swaps(db, order, item_ids, new_item_ids)
    _method(db, order, payment_method_id, covering=difference)
    exchange = {"items": item_ids, "for": new_item_ids, "difference": difference, "by": payment_method_id}
    order.update(status="exchange requested", exchange=exchange)
    return order


@write
def return_delivered_order_items(db, order_id: str, item_ids: list[str], payment_method_id: str):
    order = _order(db, order_id, "delivered")
    _items(order, item_ids)
    to_gift_card = _method(db, order, payment_method_id)["source"] == "gift_card"
    require(to_gift_card or payment_method_id == _paid_by(order), "refunds go back, or to a gift card")
    order.update(status="return requested", returned={"items": item_ids, "to": payment_method_id})
    return order


def _address(*parts):
    return dict(zip(("address1", "address2", "city", "state", "country", "zip"), parts, strict=True))


def _order(db, order_id, status):
    order = db.get("orders", order_id)
    require(order["status"] == status, f"the order is {order['status']}, and not {status}")
    return order


def _total(order):
    return round(sum(item["price"] for item in order["items"]), 2)


def _paid_by(order):
    payments = [entry for entry in order["payment_history"] if entry["transaction_type"] == "payment"]
    return payments[-1]["payment_method_id"]


def _method(db, order, method_id, covering=0):
    method = db.get("users", order["user_id"])["payment_methods"].get(method_id)
    require(method, "the customer has no such payment method")
    require(method.get("balance", covering) >= covering, "the gift card does not cover it")
    return method


def _pay(db, order, method_id, amount):
    """A negative amount is a refund."""
    method = _method(db, order, method_id, covering=amount)
    if "balance" in method:
        method["balance"] = round(method["balance"] - amount, 2)
    kind = "payment" if amount > 0 else "refund"
    order["payment_history"].append(
        {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id}
    )


def _items(order, item_ids):
    """An id stands for one item each time that it is given."""
    left, found = list(order["items"]), []
    for item_id in item_ids:
        ids = [item["item_id"] for item in left]
        require(item_id in ids, f"the order has no item {item_id}")
        found.append(left.pop(ids.index(item_id)))
    return found


def _swaps(db, order, item_ids, new_item_ids):
    require(len(item_ids) == len(new_item_ids), "give one new item for each old one")
    swaps = []
    for item, new_id in zip(_items(order, item_ids), new_item_ids, strict=True):
        variant = db.get("products", item["product_id"])["variants"].get(new_id)
        require(variant and variant["available"], f"{new_id} is no available item of that product")
        require(new_id != item["item_id"], "the new item is the old one")
        swaps.append((item, variant))
    return swaps, round(sum(variant["price"] - item["price"] for item, variant in swaps), 2)
