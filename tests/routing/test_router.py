from surefoot.routing import Route, Router


async def test_a_request_goes_to_the_route_that_it_is_like():
    router = Router([Route("billing", examples=["I was charged twice"]), Route("shipping", "Track a parcel")])
    best, _ = await router.rank("you charged me twice")
    assert best.name == "billing" and best.confidence > 0.8
    assert (await router.rank("what is the weather"))[0].confidence < 0.3
