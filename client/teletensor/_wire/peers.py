"""Values that one server fetches from another. The client only carries a ticket between them."""

from collections.abc import Sequence

import grpc

from teletensor._wire import progress, sites, uploads
from teletensor._wire.downloads import Ticket
from teletensor._wire.link import Link
from teletensor_protocol import errors
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.peer_pb2 import OfferRequest, OfferResponse, Origin, PullRequest, Share
from teletensor_protocol.v1.peer_pb2_grpc import PeerServiceStub
from teletensor_protocol.v1.service_pb2 import Transfer
from teletensor_protocol.v1.session_pb2 import Command, Failure, Nothing
from teletensor_protocol.v1.tensor_pb2 import IntList


class NoRoute(Exception):
    """The servers cannot do it between them, though each may be well."""

    def __init__(self, message: str, is_meant: bool = False) -> None:
        super().__init__(message)
        self.is_meant = is_meant
        """Whether that is how they were set up, as opposed to a fault that may pass."""


def _check_known(error: grpc.RpcError, link: Link) -> None:
    if error.code() is grpc.StatusCode.UNIMPLEMENTED:
        raise NoRoute(f"the server at {link.endpoint.address} is an older release", is_meant=True) from None


class Offer:
    """The values that some tensors have now. Their server keeps them for another while this lives, in a `with`."""

    def __init__(self, link: Link, ids: Sequence[int]) -> None:
        self._link = link
        self._held: Ticket | None = Ticket(link)
        self._id = self._held.id
        self._request = link.request(Command(id=self._id, fetch=IntList(values=ids)))

    def origin(self) -> Origin:
        """Wait for the values, once, and say how to fetch them."""
        link, endpoint = self._link, self._link.endpoint
        link.answer(self._request)  # It has travelled beside the request for room.
        offered = link.retry(self._ask)
        addresses = [*offered.addresses, *([] if endpoint.address.startswith("unix:") else [endpoint.address])]
        return Origin(
            ticket=offered.ticket, addresses=addresses, tls_name=endpoint.tls_name, tls_authorities=endpoint.authorities
        )

    def _ask(self) -> OfferResponse:
        link = self._link
        try:
            offered: OfferResponse = PeerServiceStub(link.channel).Offer(
                OfferRequest(session=link.session, id=self._id)
            )
        except grpc.RpcError as error:
            _check_known(error, link)
            raise
        return offered

    def __enter__(self) -> "Offer":
        return self

    def __exit__(self, *_: object) -> None:
        self._held = None


class Pull:
    """New tensors that are to be filled from an offer. Making one waits until their memory is set aside."""

    def __init__(self, link: Link, device: str, specs: dict[int, Spec]) -> None:
        for spec in specs.values():
            uploads.check_limit(link, device, spec)
        self._link, site = link, sites.current()
        self._shares = [Share(id=id, size_bytes=spec.nbytes) for id, spec in specs.items()]
        requests = [
            link.request(Command(id=id, site=site, begin_upload=uploads.describe(device, spec)))
            for id, spec in specs.items()
        ]
        self._received = 0
        link.count_round_trip()
        for request in requests:
            link.answer(request)

    def run(self, origin: Origin) -> None:
        """After a cut between the servers it goes on, for as long as each try gets further."""
        link, total = self._link, sum(share.size_bytes for share in self._shares)
        with progress.showing("moving", total, lambda: self._received):
            while True:
                before = self._received
                obstacle = link.retry(lambda: self._try(origin), progress=lambda: self._received)
                if obstacle is None:
                    break
                if self._received == before:
                    raise NoRoute(obstacle.message, is_meant=obstacle.reason == errors.PermissionDenied.reason)
        for share in self._shares:
            link.send(Command(id=share.id, end_upload=Nothing()))

    def _try(self, origin: Origin) -> Failure | None:
        link, obstacle = self._link, None
        rest = PullRequest(
            origin=origin, transfer=Transfer(session=link.session, offset=self._received), shares=self._shares
        )
        try:
            for report in PeerServiceStub(link.bulk_channel).Pull(rest):
                self._received, obstacle = report.received, report.obstacle if report.HasField("obstacle") else None
        except grpc.RpcError as error:
            _check_known(error, link)
            raise
        return obstacle
